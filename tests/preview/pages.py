"""Running `preview`, and reading its page without the package."""

import base64
import io
from html.parser import HTMLParser

import soundfile

from tests.support.commands import call


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.text, self.tags = folder, "", []
        self.feed((folder / "index.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def embedded(self, tag):
        return [base64.b64decode(it["src"].partition(",")[2]) for name, it in self.tags if name == tag]

    def audio(self, clip, side):
        """What each such player of the clip plays."""
        labels = (it["aria-label"] for name, it in self.tags if name == "audio")
        players = zip(labels, self.embedded("audio"), strict=True)
        return [soundfile.read(io.BytesIO(wav))[0] for label, wav in players if label == f"{clip}: {side}"]

    @property
    def clips(self):
        labels = (it["aria-label"] for name, it in self.tags if name == "audio")
        return list(dict.fromkeys(label.rpartition(": ")[0] for label in labels))


def preview(*arguments, out):
    call("preview", *arguments, "--out", out)
    return Page(out)
