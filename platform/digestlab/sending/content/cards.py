"""The items' part of the HTML, from `card.html`."""

from collections.abc import Iterable

from jinja2 import Template, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from digestlab.sending.content.items import Item

# Where a card differs from user to user. No text of a document holds a control character.
_URL, _BECAUSE = "\x00", "\x01"


class Cards:
    """The built-in card is rendered once for a document, with gaps. A team's own may use any value."""

    def __init__(self, template: Template, has_lead: bool, is_built_in: bool) -> None:
        self._template, self._has_lead, self._is_built_in = template, has_lead, is_built_in
        self._rendered: dict[tuple[object, ...], list[str]] = {}

    @pass_context
    def render(self, context: Context, items: Iterable[Item]) -> Markup:
        cards, lead, last_reason = [], self._has_lead, ""
        language = context["language"], context["direction"]
        for item in items:
            # A run of items with one reason gives it once.
            reason, last_reason = "" if item.because == last_reason else item.because, item.because
            if self._is_built_in:
                key = item.document_id, lead, item.pinned, not reason, language
                if not (pieces := self._rendered.get(key)):
                    gapped = item._replace(url=_URL, because=reason and _BECAUSE)
                    pieces = self._rendered[key] = self._card(context, gapped, lead).split(_URL)
                card = str(escape(item.url)).join(pieces)
                cards.append(card.replace(_BECAUSE, escape(reason)) if reason else card)
            else:
                cards.append(self._card(context, item._replace(because=reason), lead))
            lead = False
        return Markup("\n".join(cards))

    def _card(self, context: Context, item: Item, lead: bool) -> str:
        return self._template.render(context.parent, item=item, lead=lead)
