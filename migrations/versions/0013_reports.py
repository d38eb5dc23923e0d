"""Write the views anew for layers, holdouts, dropped arms and pins, and add one of the experiments."""

from alembic import context, op

revision = "0013"
down_revision = "0012"

OF_EXPERIMENT = "experiments e JOIN newsletters n ON n.id = e.newsletter_id"
# A delivery names one arm, and its route all of them. The sends of the first release have no route.
COUNTS_FOR_ARM = """(d.arm_id = arm.id OR EXISTS (
    SELECT 1 FROM route_arms ra WHERE ra.arm_id = arm.id AND ra.route_id = d.route_id
))"""
TESTED_ARMS = """
    SELECT arms.id FROM arms JOIN experiments ON experiments.id = arms.experiment_id WHERE kind <> 'holdout'
"""
EMAILS = f"""
    deliveries d
    JOIN sends s ON s.id = d.send_id AND s.started_at IS NOT NULL
    JOIN newsletters n ON n.id = s.newsletter_id
    JOIN users u ON u.id = d.user_id
    LEFT JOIN outcomes o ON o.delivery_id = d.id
    LEFT JOIN route_arms ra ON ra.route_id = d.route_id AND ra.arm_id IN ({TESTED_ARMS})
    LEFT JOIN arms arm ON arm.id = coalesce(ra.arm_id, d.arm_id) AND arm.id IN ({TESTED_ARMS})
    LEFT JOIN experiment_sends es ON es.experiment_id = arm.experiment_id AND es.send_id = d.send_id
    LEFT JOIN experiments e ON e.id = arm.experiment_id
"""

VIEWS = {
    "arms": f"""
        SELECT e.key AS experiment, arm.name AS arm, arm.position, arm.weight,
            {{recommender}} AS recommender, {{quotation_model}} AS quotation_model, arm.users, e.kind,
            e.state, CAST(e.plan AS TEXT) AS plan, e.started_at, e.stopped_at, n.key AS newsletter, e.layer,
            e.hypothesis, e.conclusion, arm.dropped_at, arm.last_send
        FROM {OF_EXPERIMENT} JOIN arms arm ON arm.experiment_id = e.id
        WHERE e.kind <> 'holdout'
    """,
    "arm_sends": f"""
        SELECT e.key AS experiment, {{arm}}, s.key AS send, es.number AS send_number, s.finished_at,
            s.attribution_days, {{counts}}
        FROM experiment_sends es
        JOIN experiments e ON e.id = es.experiment_id AND e.kind <> 'holdout'
        JOIN sends s ON s.id = es.send_id
        JOIN arms arm ON arm.experiment_id = es.experiment_id AND (e.kind = 'ab' OR arm.position = 0)
        LEFT JOIN deliveries d ON d.send_id = es.send_id AND {COUNTS_FOR_ARM}
        LEFT JOIN outcomes o ON o.delivery_id = d.id
        GROUP BY e.id, arm.id, s.id, es.number
        HAVING es.number <= coalesce(arm.last_send, es.number) OR count(d.id) > 0
    """,
    "users": f"""
        SELECT e.key AS experiment, {{arm}}, {{user_id}} AS user_id, a.assigned_at, a.first_send, a.stratum,
            a.past_delivered, a.past_opened, a.past_clicked, CAST(a.attributes AS TEXT) AS attributes,
            CASE WHEN count(*) FILTER (WHERE es.number = a.first_send AND NOT d.tracked) > 0 THEN 0 ELSE (
                SELECT count(*) FROM experiment_sends made
                WHERE made.experiment_id = a.experiment_id
                    AND made.number BETWEEN a.first_send AND coalesce(arm.last_send, made.number)
            ) END AS counted_sends,
            {{counts}}
        FROM assignments a
        JOIN experiments e ON e.id = a.experiment_id AND e.kind <> 'holdout'
        JOIN arms arm ON arm.id = a.arm_id
        JOIN users u ON u.id = a.user_id
        LEFT JOIN deliveries d ON d.user_id = a.user_id AND {COUNTS_FOR_ARM}
        LEFT JOIN experiment_sends es ON es.experiment_id = a.experiment_id AND es.send_id = d.send_id
        LEFT JOIN outcomes o ON o.delivery_id = d.id
        GROUP BY a.experiment_id, a.user_id, e.id, e.key, arm.id, u.id
    """,
    "deliveries": f"""
        SELECT e.key AS experiment, {{arm}}, s.key AS send, es.number AS send_number, {{user_id}} AS user_id,
            d.state, d.sent_at, CASE WHEN d.tracked THEN 1 ELSE 0 END AS tracked, {{length}} AS items,
            d.padded, d.quotation, {{flags}}, n.key AS newsletter
        FROM {EMAILS}
    """,
    "items": f"""
        SELECT e.key AS experiment, {{arm}}, s.key AS send, {{user_id}} AS user_id, {{place}} + 1 AS position,
            document.key AS document_id, document.title,
            CASE
                WHEN d.padded = 0 OR (d.pinned >> {{place}}) & 1 = 1 OR d.explored = {{place}} THEN 0
                WHEN d.padded > (
                    SELECT count(*) FROM {{places}} WHERE later.key > {{place}}
                        AND (d.pinned >> later.key) & 1 = 0 AND later.key <> coalesce(d.explored, -1)
                ) THEN 1 ELSE 0
            END AS padded,
            picker.name AS picked_by, CASE WHEN {{delivered}} THEN 1 ELSE 0 END AS delivered,
            CASE WHEN (o.clicks >> {{place}}) & 1 = 1 THEN 1 ELSE 0 END AS clicked,
            CASE WHEN (d.pinned >> {{place}}) & 1 = 1 THEN 1 ELSE 0 END AS pinned,
            CASE WHEN d.explored = {{place}} THEN 1 ELSE 0 END AS explored, n.key AS newsletter
        FROM {EMAILS}
        CROSS JOIN {{items}}
        JOIN documents document ON document.id = item.value
        LEFT JOIN arms picker ON picker.experiment_id = arm.experiment_id AND e.kind = 'interleaving'
            AND picker.position = CASE substr(d.teams, {{place}} + 1, 1) WHEN 'a' THEN 0 WHEN 'b' THEN 1 END
    """,
    "conversions": "{conversions} AND send_number <= coalesce(last_send, send_number)",
    "experiments": f"""
        SELECT e.key AS experiment, {{best}} AS arm, n.key AS newsletter, e.layer, e.kind, e.state,
            e.hypothesis, e.conclusion, {{metric}} AS metric, {{verdict}} AS verdict,
            CAST({{lift}} AS DOUBLE PRECISION) AS lift, CAST({{low}} AS DOUBLE PRECISION) AS lift_low,
            CAST({{high}} AS DOUBLE PRECISION) AS lift_high, {{counted_at}} AS counted_at, e.created_at,
            e.started_at, e.stopped_at, (
                SELECT max(rollouts.created_at) FROM rollouts JOIN arms ON arms.id = rollouts.arm_id
                WHERE arms.experiment_id = e.id AND rollouts.undone_at IS NULL
            ) AS rolled_out_at
        FROM {OF_EXPERIMENT}
        LEFT JOIN result_snapshots r ON r.experiment_id = e.id AND r.events = 'human'
        WHERE e.kind <> 'holdout'
    """,
}
IN_JSON = {
    "recommender": ("arm.treatment", "recipe", "name"),
    "quotation_model": ("arm.treatment", "quotation_model"),
    "metric": ("e.plan", "metric"),
    "verdict": ("r.results", "verdict", "decision"),
    "counted_at": ("r.results", "counted_at"),
    "best": ("r.results", "headline", "arm"),
    "lift": ("r.results", "headline", "lift"),
    "low": ("r.results", "headline", "lift_ci", "0"),
    "high": ("r.results", "headline", "lift_ci", "1"),
}


def extracted(dialect: str, column: str, *path: str) -> str:
    if dialect == "postgresql":
        return f"{column} #>> '{{{','.join(path)}}}'"
    steps = "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in path)
    return f"json_extract({column}, '${steps}')"


def pieces(dialect: str) -> dict[str, str]:
    first, fifth, eighth = (context.script.get_revision(name).module for name in ("0002", "0005", "0008"))
    found = first.DIALECTS[dialect] | {name: extracted(dialect, *path) for name, path in IN_JSON.items()}
    conversions = eighth.CONVERSIONS.format(
        user_id=first.USER_ID, is_before_close=eighth.IS_BEFORE_CLOSE[dialect]
    ).replace("SELECT *", "SELECT experiment, arm, user_id, name, converted_at, value, send_number")
    found |= {"arm": fifth.ARM, "user_id": first.USER_ID, "delivered": first.DELIVERED}
    found |= {"counts": first.COUNTS, "flags": first.FLAGS}
    found["conversions"] = conversions.replace(") AS send_number", ") AS send_number, arm.last_send")
    if dialect == "postgresql":
        places = "generate_series(0, cardinality(d.items) - 1) AS later (key)"
        return found | {"places": places, "counted_at": f"CAST({found['counted_at']} AS TIMESTAMPTZ)"}
    return found | {"places": "json_each(d.items) AS later", "counted_at": f"datetime({found['counted_at']})"}


def upgrade() -> None:
    # Only a cache of counted results, which have new figures now.
    op.execute("DELETE FROM result_snapshots")
    dialect = op.get_bind().dialect.name
    for name, view in VIEWS.items():
        query = view.format(**pieces(dialect))
        if dialect == "postgresql":  # Replaced in place, so that analysts' grants survive.
            op.execute(f"CREATE OR REPLACE VIEW report_{name} AS {query}")
        else:
            op.execute(f"DROP VIEW IF EXISTS report_{name}")
            op.execute(f"CREATE VIEW report_{name} AS {query}")
