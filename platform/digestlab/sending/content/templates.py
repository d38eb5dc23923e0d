"""The digest's templates and phrases: the built-in ones, overlaid by the team's own."""

import shutil
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, Environment, StrictUndefined, TemplateSyntaxError, select_autoescape
from markupsafe import Markup

from digestlab.errors import InputError
from digestlab.mail.mime import Content, one_line
from digestlab.mail.templates import TEMPLATE_SUFFIXES, read_folder
from digestlab.sending.content.cards import Cards
from digestlab.sending.content.colours import Palette
from digestlab.sending.content.items import Item, shortened
from digestlab.settings import Settings
from digestlab.settings.mail import MailSettings
from digestlab.settings.snippets import printed, snippet

BUILT_IN = Path(__file__).with_name("email")
PREHEADER_LENGTH = 140
_RIGHT_TO_LEFT = {"ar", "ckb", "dv", "fa", "he", "iw", "ks", "prs", "ps", "sd", "syr", "ug", "ur", "yi"}
_PREFERENCES = Markup(
    '<p style="text-align:center;font:13px Helvetica,Arial,sans-serif"><a href="{}">{}</a></p>'
)


class Templates:
    def __init__(self, own: Mapping[str, str], settings: Settings, shared: Mapping[str, Any]) -> None:
        """`own` are the team's files, and `shared` the values that are the same in every email."""
        files, email = {**_built_in(), **own}, settings.email
        self.phrases = _phrases(own)
        self._fallback = settings.mail.language.lower()
        if self._fallback not in self.phrases:
            raise InputError(
                f"mail.language is “{settings.mail.language}”, and there is no {self._fallback}.toml."
            )
        environment = _environment(frozenset(files.items()))
        try:
            self._subject, self._text, self._html, card = (
                environment.get_template(name)
                for name in ("subject.txt", "digest.txt", "digest.html", "card.html")
            )
        except TemplateSyntaxError as error:
            raise InputError(
                f"The template {error.name} is wrong on line {error.lineno}: {error.message}"
            ) from error
        # The names of the built-in templates that the team has changed.
        self.replaced = {name for name, text in _built_in().items() if files[name] != text}
        sources = {"subject": email.subject, "preheader": email.preheader, "footer": email.footer}
        self._snippets = {name: snippet(source) for name, source in sources.items() if source}
        self._shared = {
            **shared,
            "logo_url": email.logo_url,
            "palette": Palette.of(email.colour),
            "cards": Cards(card, email.lead, is_built_in="card.html" not in self.replaced).render,
        }
        self._by_language: dict[str | None, dict[str, Any]] = {}

    def render(self, language: str | None, values: Mapping[str, Any]) -> Content:
        if language not in self._by_language:
            self._by_language[language] = self._shared | self._language_values((language or "").lower())
        context = {**self._by_language[language], **values}
        preheader = one_line(self._written("preheader", context)) or _next_titles(context["items"])
        subject, footer = (
            one_line(self._written("subject", context)),
            self._written("footer", context).strip(),
        )
        try:
            subject = subject or one_line(self._subject.render(context))
            context.update(subject=subject, preheader=preheader, footer=footer)
            content = Content(subject, self._text.render(context), self._html.render(context), preheader)
        except Exception as error:  # A template can run any expression.
            raise InputError(f"The digest's templates failed: {type(error).__name__}: {error}") from error
        return _with_preferences(content, context) if self.replaced else content

    def _written(self, name: str, context: Mapping[str, Any]) -> str:
        try:
            return self._snippets[name].render(context) if name in self._snippets else ""
        except ValueError as error:
            raise InputError(f"The email's {name} failed: {error}.") from error

    def _language_values(self, own: str) -> dict[str, Any]:
        spellings = (own, own.partition("-")[0])
        spoken = next((spelling for spelling in spellings if spelling in self.phrases), self._fallback)
        # A reader's titles are in their own language, even when there are no phrases in it.
        is_mirrored = spellings[1] in _RIGHT_TO_LEFT or spoken.partition("-")[0] in _RIGHT_TO_LEFT
        return {
            "language": spoken,
            "direction": "rtl" if is_mirrored else "ltr",
            "phrases": self.phrases[spoken],
        }


def lacks_postal_address(settings: MailSettings) -> bool:
    """Whether the team has a body of its own, and no template of theirs shows the address."""
    if settings.templates is None:
        return False
    folder = settings.templates.expanduser()
    return any(
        (folder / f"digest{suffix}").is_file()
        and not any(b"postal_address" in path.read_bytes() for path in folder.glob(f"*{suffix}"))
        for suffix in TEMPLATE_SUFFIXES
    )


def copy_built_in(folder: Path) -> None:
    """Give a team the built-in files to edit. None of theirs is overwritten."""
    if taken := [path.name for path in sorted(BUILT_IN.iterdir()) if (folder / path.name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
    shutil.copytree(BUILT_IN, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)


@cache
def _built_in() -> dict[str, str]:
    return read_folder(BUILT_IN)


@lru_cache(maxsize=32)
def _environment(files: frozenset[tuple[str, str]]) -> Environment:
    """Kept, with what it has compiled, for the next variant that has the same files."""
    return Environment(
        loader=DictLoader(dict(files)),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        finalize=printed,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _next_titles(items: list[Item]) -> str:
    """The subject already has the first."""
    text = " · ".join([item.title for item in items[1:5]]) or items[0].summary
    return shortened(text, PREHEADER_LENGTH)


def _with_preferences(content: Content, context: Mapping[str, Any]) -> Content:
    """Add the link to the preference page to a team's own body that doesn't show it."""
    url, phrases, text, html = context["preferences_url"], context["phrases"], content.text, content.html
    token = url.rpartition("/")[2]
    if token not in text:
        text += f"\n\n{phrases['preferences']}{phrases['colon']} {url}"
    if token not in html:
        end = max(html.rfind("</body"), html.rfind("</BODY"))
        end = len(html) if end < 0 else end
        html = f"{html[:end]}{_PREFERENCES.format(url, phrases['preferences'])}{html[end:]}"
    return Content(content.subject, text, html, content.preheader)


def _phrases(own: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """A phrase that a language lacks is taken from English."""
    found: dict[str, dict[str, Any]] = {}
    for name, text in (*_built_in().items(), *own.items()):
        if name.endswith(".toml"):
            try:
                found.setdefault(name.removesuffix(".toml").lower(), {}).update(tomllib.loads(text))
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"The phrases in {name} are not valid TOML: {error}") from error
    return {language: found["en"] | phrases for language, phrases in found.items()}
