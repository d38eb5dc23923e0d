"""The digest's templates and phrases: the built-in ones, overlaid by the team's own."""

import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, Environment, StrictUndefined, TemplateSyntaxError, select_autoescape

from digestlab.errors import InputError
from digestlab.mail.mime import Content, one_line
from digestlab.settings.mail import MailSettings

BUILT_IN = Path(__file__).with_name("email")
_TEMPLATE_SUFFIXES = (".html", ".txt")
_RIGHT_TO_LEFT = {"ar", "ckb", "dv", "fa", "he", "iw", "ks", "prs", "ps", "sd", "syr", "ug", "ur", "yi"}


class Templates:
    def __init__(self, settings: MailSettings) -> None:
        folders = [BUILT_IN]
        if settings.templates:
            folders.append(settings.templates.expanduser())
            if not folders[-1].is_dir():
                raise InputError("mail.templates does not name a folder.")
        files = [path for folder in folders for path in sorted(folder.glob("[!.]*"))]
        self._phrases = _phrases([path for path in files if path.suffix == ".toml"])
        self._fallback = settings.language.lower()
        if self._fallback not in self._phrases:
            raise InputError(
                f"mail.language is “{settings.language}”, and there is no {self._fallback}.toml."
            )
        environment = Environment(
            loader=DictLoader(
                {path.name: _read(path) for path in files if path.suffix in _TEMPLATE_SUFFIXES}
            ),
            autoescape=select_autoescape(["html"]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        try:
            self._subject, self._text, self._html = (
                environment.get_template(name) for name in ("subject.txt", "digest.txt", "digest.html")
            )
        except TemplateSyntaxError as error:
            raise InputError(
                f"The template {error.name} is wrong on line {error.lineno}: {error.message}"
            ) from error

    def render(self, language: str | None, values: Mapping[str, Any]) -> Content:
        own = (language or "").lower()
        spoken = self._spoken(own)
        # A reader's titles are in their own language, even when there are no phrases in it.
        is_mirrored = own.partition("-")[0] in _RIGHT_TO_LEFT or spoken.partition("-")[0] in _RIGHT_TO_LEFT
        context = {
            **values,
            "language": spoken,
            "direction": "rtl" if is_mirrored else "ltr",
            "phrases": self._phrases[spoken],
        }
        try:
            subject = context["subject"] = one_line(self._subject.render(context))
            return Content(subject, self._text.render(context), self._html.render(context))
        except Exception as error:  # A template can run any expression.
            raise InputError(f"The digest's templates failed: {type(error).__name__}: {error}") from error

    def _spoken(self, language: str) -> str:
        spellings = (language, language.partition("-")[0])
        return next((spelling for spelling in spellings if spelling in self._phrases), self._fallback)


def lacks_postal_address(settings: MailSettings) -> bool:
    """Whether the team has a body of its own, and no template of theirs shows the address."""
    if settings.templates is None:
        return False
    folder = settings.templates.expanduser()
    return any(
        (folder / f"digest{suffix}").is_file()
        and not any(b"postal_address" in path.read_bytes() for path in folder.glob(f"*{suffix}"))
        for suffix in _TEMPLATE_SUFFIXES
    )


def copy_built_in(folder: Path) -> None:
    """Give a team the built-in files to edit. None of theirs is overwritten."""
    if taken := [path.name for path in sorted(BUILT_IN.iterdir()) if (folder / path.name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
    shutil.copytree(BUILT_IN, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)


def _phrases(files: list[Path]) -> dict[str, dict[str, Any]]:
    """A phrase that a language lacks is taken from English."""
    own: dict[str, dict[str, Any]] = {}
    for path in files:
        try:
            own.setdefault(path.stem.lower(), {}).update(tomllib.loads(_read(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The phrases in {path.name} are not valid TOML: {error}") from error
    return {language: own["en"] | phrases for language, phrases in own.items()}


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path.name} is not in UTF-8. Save it again in that encoding.") from error
    except OSError as error:
        raise InputError(f"Can't read {path.name}: {error.strerror}.") from error
