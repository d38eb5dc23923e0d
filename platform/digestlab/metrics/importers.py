"""The file of conversions."""

from digestlab.audience.importers import KNOWN_USER, USER_ID
from digestlab.files.columns import Column
from digestlab.files.dates import TIMESTAMP
from digestlab.files.numbers import AMOUNT
from digestlab.files.values import IDENTIFIER, KEYWORD
from digestlab.importing.importer import Importer, Rule
from digestlab.metrics.conversions import notes_on_conversions, store_conversions, with_identity

LARGEST_VALUE = 1e12

CONVERSIONS = Importer(
    name="conversions",
    summary="What users did outside the email, such as purchases. A refund is a negative value.",
    columns=[
        USER_ID,
        Column(
            "name", KEYWORD, required=True, aliases=("conversion name", "event", "event name", "événement")
        ),
        Column(
            "converted_at",
            TIMESTAMP,
            required=True,
            aliases=("converted on", "conversion date", "conversion time"),
            fallbacks=("timestamp", "date", "created at", "order date"),
        ),
        Column(
            "value",
            AMOUNT,
            aliases=("conversion value", "amount", "revenue", "montant", "valeur"),
            fallbacks=("total", "order total", "price"),
        ),
        Column("conversion_id", IDENTIFIER, aliases=("transaction id", "event id"), fallbacks=("order id",)),
        Column("currency", KEYWORD, aliases=("currency code", "devise")),
    ],
    key=["conversion"],
    references=[KNOWN_USER],
    rules=[
        Rule(
            lambda rows: ~rows.c.value.between(-LARGEST_VALUE, LARGEST_VALUE),
            "value is over a trillion, which looks like an id or a time",
        )
    ],
    prepare=with_identity,
    store=store_conversions,
    notes=notes_on_conversions,
)

IMPORTERS = (CONVERSIONS,)
