"""The file of conversions."""

from digestlab.audience.importers import KNOWN_USER, USER_ID
from digestlab.files.columns import Column
from digestlab.files.currencies import without_unit
from digestlab.files.dates import TIMESTAMP
from digestlab.files.values import IDENTIFIER, KEYWORD
from digestlab.importing.importer import Importer, Rule
from digestlab.metrics.conversions import notes_on_conversions, store_conversions, with_identity
from digestlab.metrics.payments import MONEY, REFUNDED, STATUS, unit_of_values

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
            fallbacks=("timestamp", "date", "created at", "created date utc", "created utc", "order date"),
        ),
        Column(
            "value",
            MONEY,
            aliases=("value", "conversion value", "amount", "revenue", "montant", "valeur"),
            fallbacks=("total", "order total", "total amount", "total price", "grand total", "price"),
            trim=without_unit,
        ),
        Column("conversion_id", IDENTIFIER, aliases=("transaction id", "event id"), fallbacks=("order id",)),
        Column("currency", KEYWORD, aliases=("currency code", "devise", "order currency")),
        Column(
            "status",
            STATUS,
            aliases=("financial status", "payment status", "transaction status", "statut"),
            fallbacks=("order status", "is paid"),
        ),
        Column(
            "refunded",
            REFUNDED,
            aliases=(
                "amount refunded",
                "refunded amount",
                "refund amount",
                "order refund amount",
                "total refunded",
            ),
            fallbacks=("refunded", "is refunded"),
            trim=without_unit,
        ),
    ],
    key=["conversion"],
    references=[KNOWN_USER],
    rules=[
        Rule(
            lambda rows: ~rows.c.value.between(-LARGEST_VALUE, LARGEST_VALUE),
            "value is over a trillion, which looks like an id or a time",
        )
    ],
    constants=unit_of_values,
    prepare=with_identity,
    store=store_conversions,
    notes=notes_on_conversions,
)

IMPORTERS = (CONVERSIONS,)
