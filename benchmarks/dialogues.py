"""What the benchmark's customers write, what a model would read in it, and the reply that is right.

The dialogues are model-written. They were fixed before anything was tuned; changing them changes the figures.
"""

from dataclasses import dataclass

# The scripted model starts each rewording with its language's mark, which tells it from the author's line.
REWORDED = {"en": "Well: ", "pt": "Bem: "}
# Words of each step's line, which the scripted rewording keeps.
SAYS = {
    "order_id": "number",
    "defect_photo": "attach a photo",
    "outside_window": "return window",
    "not_delivered": "hasn't been delivered",
    "label_created": "RL-",
    "closing": "anything else",
}
ANSWER = "Our returns policy covers that."


class WrongReply(Exception):
    """A system did not do the work that it was timed on."""


@dataclass(frozen=True)
class Line:
    text: str
    # The step that must follow, and the order that its reply must name.
    step: str
    names: str = ""
    order_id: str | None = None
    symptom: str | None = None
    kind: str = "answer"
    mood: str = "neutral"
    # The conversation's, and so the reply's.
    language: str = "en"
    photo: bool = False
    # Nothing but an order number, a photo, a greeting or thanks.
    exact: bool = False

    def check(self, step: str, reply: str, reworded: bool = False) -> None:
        """In English the author's own line will do, unless the reply has to be `reworded`."""
        wanted = [] if self.step == "answer" else [SAYS[self.step], self.names]
        if wanted and (reworded or self.language != "en"):
            wanted.append(REWORDED[self.language])
        wanted += [ANSWER] if self.kind == "question" else []
        if step != self.step or not all(part in reply for part in wanted):
            raise WrongReply(f"{self.text!r} should get {self.step} with {wanted}, but got {step}: {reply!r}")


# Each needs extraction, one lookup and a worded reply, and can follow the one before it for ever.
TURNS = [
    Line("It's order 4522, the headphones keep crackling", "defect_photo", "", "4522", "crackling"),
    Line("Sorry, I meant the older pair, order 4521", "outside_window", "4521", "4521", kind="correction"),
    Line("Then let's do the sweater in order 4526", "not_delivered", "4526", "4526", kind="correction"),
    Line("My mistake, the sweater I have here is 4525", "outside_window", "4525", "4525", kind="correction"),
]
PERSON = Line("Let me talk to a human being", "handoff", kind="person")


def turns(count: int) -> list[Line]:
    return [TURNS[n % len(TURNS)] for n in range(count)]


DIALOGUES = [
    [
        Line("Hi, I'd like to return some headphones", "order_id", kind="request"),
        Line("4522", "defect_photo", "", "4522", exact=True),
        Line("", "label_created", "4522", photo=True, exact=True),
        Line("Thanks!", "closing", kind="other", mood="pleased", exact=True),
    ],
    [
        Line("order 4521, headphones crackling", "outside_window", "4521", "4521", "crackling"),
        Line("Seriously? How long is the return window?", "answer", kind="question", mood="angry"),
    ],
    [
        Line("Hello", "order_id", kind="other", exact=True),
        Line("I bought a sweater last week and it's too small", "order_id", symptom="too small"),
        Line("The email says order #4523", "label_created", "4523", "4523"),
        Line("Great, I'll drop it off tomorrow", "closing", kind="other", mood="pleased"),
    ],
    [
        Line("My headphones stopped charging, can I send them back?", "order_id", kind="request"),
        Line("I think it's 4252", "order_id", "4252", "4252"),
        Line("oops, typo. 4522", "defect_photo", "", "4522", kind="correction"),
        Line("Here you go, you can see the bent port", "label_created", "4522", None, "bent", photo=True),
    ],
    [
        Line("I want to return order 4524, the colour is wrong", "label_created", "4524", "4524", "colour"),
        Line("When do I get my money back?", "answer", kind="question"),
        Line("thank you", "closing", kind="other", mood="pleased", exact=True),
    ],
    [
        Line("Olá, quero devolver uns fones que vieram com defeito", "order_id", language="pt"),
        Line("o pedido é 4522", "defect_photo", "", "4522", language="pt"),
        Line("", "label_created", "4522", language="pt", photo=True, exact=True),
        Line("obrigada!", "closing", kind="other", mood="pleased", language="pt"),
    ],
    [
        Line("need to send back a jumper", "order_id", kind="request"),
        Line("4525", "outside_window", "4525", "4525", exact=True),
        Line("that's one day late, this is ridiculous", "closing", kind="other", mood="angry"),
    ],
    [
        Line("I changed my mind about order 4526", "not_delivered", "4526", "4526"),
        Line("ok, I'll wait for it to arrive then", "closing", kind="other"),
    ],
    [
        Line("Left earcup is dead on order 4522", "defect_photo", "", "4522", "dead earcup"),
        Line("Do I have to pay for the shipping?", "defect_photo", kind="question", mood="worried"),
        Line("photo attached", "label_created", "4522", photo=True),
    ],
    [
        Line("Good morning. I received a sweater with a hole in the sleeve.", "order_id", symptom="hole"),
        Line("Where do I find the order number?", "order_id", kind="question", mood="confused"),
        Line("4523", "label_created", "4523", "4523", exact=True),
        Line("Thank you for your help, have a nice day", "closing", kind="other", mood="pleased"),
    ],
    [Line("Returning 4522, cracked headband, see pic", "label_created", "4522", "4522", "crack", photo=True)],
    [
        Line("hey these headphones buzz all the time, order 4521", "outside_window", "4521", "4521", "buzz"),
        Line("wait no, it's the new pair, 4522", "defect_photo", "", "4522", kind="correction"),
        Line("", "label_created", "4522", photo=True, exact=True),
    ],
]
MESSAGES = [line for dialogue in DIALOGUES for line in dialogue]

# Earlier customers, who fill the caches. They share no text with what is measured, and all write English.
WARM_UP = [
    [
        Line("Can I send something back please", "order_id", kind="request"),
        Line("Try 9876", "order_id", "9876", "9876"),
        Line("No, hang on, it is 4522", "defect_photo", "", "4522", kind="correction"),
        Line("This is the picture", "label_created", "4522", photo=True),
        Line("That will be all", "closing", kind="other", mood="pleased"),
    ],
    [
        Line("Return for 4521 please, one side is silent", "outside_window", "4521", "4521", "silent"),
        Line("Make that 4526 instead", "not_delivered", "4526", "4526", kind="correction"),
        Line("Who pays the postage?", "answer", kind="question"),
    ],
]
