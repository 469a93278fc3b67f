"""A person at the console."""

from playwright.sync_api import expect

FULL, READ_ONLY, LIMITED = "full-token", "read-only-token", "limited-token"
TOKENS = f"{FULL}\n{READ_ONLY} read-only\n{LIMITED} models=acme-*\n"
SCREENS = [
    *("overview", "files", "try", "review", "samples", "samples?suspects"),
    *("labels", "history", "checkpoints"),
]


class Visitor:
    def __init__(self, page, model):
        self.page, self.model = page, model
        self.main, self.dialog = page.locator("main"), page.get_by_role("dialog")
        self.cards, self.notices = page.locator(".card"), page.locator("#notices")
        self.connection = page.locator("#connection")

    def sign_in(self, token):
        self.page.get_by_label("Token", exact=True).fill(token)
        self.page.keyboard.press("Enter")

    def open(self, screen):
        """Return once the screen is drawn."""
        self.page.evaluate(
            """(hash) => new Promise((resolve) => {
                addEventListener("hashchange", () => resolve(), { once: true });
                if (location.hash === hash) dispatchEvent(new Event("hashchange"));
                else location.hash = hash;
            })""",
            f"#/{self.model}/{screen}" if screen else "#/",
        )
        self.wait()

    def reload(self):
        self.page.reload()
        expect(self.main.locator("h1")).to_be_visible()
        self.wait()

    def wait(self):
        expect(self.page.locator("[aria-busy], [inert]")).to_have_count(0)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def card(self, id):
        return self.page.locator(f'.card[data-id="{id}"]')

    def listed(self):
        return self.cards.evaluate_all("cards => cards.map(card => card.dataset.id)")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def pick(self, label):
        """Answer the open label picker, by keyboard."""
        expect(self.dialog.get_by_role("combobox")).to_be_focused()
        self.page.keyboard.insert_text(label)
        self.press("Enter")

    def offered(self):
        return self.dialog.get_by_role("option").all_inner_texts()

    def choose(self, name, content):
        """Give a file to the place where files are dropped."""
        content = content.encode() if isinstance(content, str) else content
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.get_by_label("Files", exact=True).set_input_files(file)

    def read_as(self, column):
        return self.page.get_by_label(f"Read {column} as")

    def confirm(self, verb):
        self.button(verb, self.dialog).click()

    def is_told(self, text):
        expect(self.notices).to_contain_text(text)

    def sees(self, text):
        expect(self.main).to_contain_text(text)
