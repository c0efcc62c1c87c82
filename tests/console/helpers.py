from playwright.async_api import expect

SCRIPT = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1>"


async def write(page, text):
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    await page.keyboard.insert_text(text)
    await page.keyboard.press("Enter")


async def press(page, role, name):
    control = page.get_by_role(role, name=name).first
    await expect(control).to_be_enabled()
    await control.press("Enter")


def file(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}
