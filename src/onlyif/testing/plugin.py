"""What pytest loads wherever onlyif is installed. Without the extra `test`, it must not stop other tests."""

import pytest

from onlyif.extras import MissingExtra, naming_the_extra

try:
    with naming_the_extra():
        import pytest_asyncio  # noqa: F401
except MissingExtra as error:
    _ADVICE = f"onlyif's fixtures are not loaded. {error}"

    def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, exitstatus: int) -> None:
        if exitstatus != pytest.ExitCode.OK:
            terminalreporter.line(_ADVICE, yellow=True)

else:
    pytest_plugins = ["onlyif.testing.fixtures"]
