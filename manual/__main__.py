from manual.pages import generated

for page, text in generated().items():
    page.write_text(text, encoding="utf-8")
