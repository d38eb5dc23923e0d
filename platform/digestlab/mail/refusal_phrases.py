"""How mail servers word their refusals. Each is sought in lower-case text with no address or host in it."""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases))


_BOX = (
    r"(?:user(?: ?name|id)?|recipient(?:s| name)?|rcpt|mail ?box|account|(?:e-?mail )?address(?:ee)?|alias"
    r"|local[ -]part)"
)
_HOST = r"(?:host|domain)(?: ?name)?"
_ABSENT = r"(?:unknown|(?:was|is|could)? ?n[o']t (?:be )?found|(?:does ?)?n[o']t exists?)"

# Said whatever the cause.
FILLER = _any(r"unknown address error", r"anti-?spam (?:gateway|appliance)", r"(?:spam|virus) firewall")

LISTED = _any(r"marked as inactive", r"on (?:the|your|its) (?:\S+ )?suppression list")

QUOTA = _any(
    r"\b(?:daily|hourly|monthly|24.hour)\b[a-z ]{0,30}(?:quota|limit)",
    r"(?:sending|submission|relay|package|outbound) ?(?:quota|limit)",
    r"(?:messages|e-?mails|recipients) per (?:hour|day|month)",
    r"credits? (?:exceeded|exhausted)|(?:out of|insufficient|not enough) credits?",
)
SENDER = _any(
    r"\bsender(?:'s)?(?: \w+){0,3} (?:rejected|refused|denied|unknown|invalid|not|failed|blocked|does)\b",
    r"\b(?:invalid|unknown|bad|unverified|unauthenticated|unrouteable|no such|of|verify) sender",
    r"sender (?:verif|signature|identity|domain)|send ?as ?denied|(?:from|return)[ -](?:address|path|header)",
    r"(?:address|domain|identity) is not verified|sending (?:domain|paused|suspended|is disabled)",
    r"(?:after|reply to|like our) (?:pipelined )?(?:mail from|ehlo|helo|initial connection)",
    r">>> mail from:[^>]*> <<< ?[45]|sender was rejected|\b(?:helo|ehlo) command",
    r"\b(?:dmarc|spf|dkim|ptr|rdns)\b|reverse (?:dns|lookup|host)|your host ?name",
    r"authentication (?:is )?(?:required|failed)|not authenticated|unauthenticated|must authenticate",
    r"relay(?:ing)?(?: access)? (?:is )?(?:denied|not|prohibited)|\b(?:no|not|to|n't) relay(?:ing)?\b",
    r"rcpthosts|please (?:authenticate|log ?in)|password|credentials|configuration set",
    r"exp[ée]diteur|[ée]metteur|authentification|absender",
)
FULL = _any(
    r"quota|(?:mail ?box|inbox|folder|disk|account)(?: \w+){0,2} full|out of storage|no space left",
    r"insufficient (?:\w+ )?(?:storage|space)|storage allocation|mailbox (?:size limit|exceeded)",
    r"bo[iî]te (?:\w+ ){0,3}(?:pleine|satur[ée]e)|postfach (?:ist )?voll|一杯|いっぱい|容量|переполнен",
)
RATE = _any(r"rate.?limit|throttl|too (?:many|much|fast|quickly)|(?:sending|at a) rate|gr[ae]y.?list")
BLOCKED = _any(
    r"spam|bl(?:ack|ock).?list|\bblocked\b|\bbanned\b|\b(?:dnsbl|rbl|ube|uce)\b",
    r"(?<!not )\blisted (?:at|in|on|by)",
    r"policy|policies|reputation|unsolicited|abuse\b|client host|\b(?:your|invalid|dynamic|sending) ip\b",
    r"\b(?:bad|illegal|unknown|blocked) ip\b|(?:votre )?adresse ip|bloqu[ée]|liste noire",
    r"messages from \S+ weren't sent|not a member|permission to post|受信拒否",
)
CONTENT = _any(
    r"virus (?:detected|found)|infected|malware",
    r"(?:message|mail|headers?|line)(?: \w+){0,2} too (?:large|big|long)",
    r"(?:size|length) exceeds|content (?:rejected|refused)|illegal attachment",
)
UNREACHABLE = _any(
    r"time[d ]? ?out|(?:message|envelope|delivery time|queue) expired|queue too long|for a long time",
    r"connection (?:refused|reset)|(?:unable|n't able|could not|failed) to (?:connect|establish)",
    r"requests to connect|no route to host|network (?:error|is unreachable)|try again later",
    r"multiple retries|failed \d+ attempts|(?:mail|routing|forwarding) loop|loops back|hop count",
    r"temporar(?:y|ily) (?:\w+ )?(?:fail|error|unavailable|problem)|servfail",
)

NO_MAIL = _any(
    r"null ?mx|(?:does not|doesn't) accept (?:e-?)?mail(?! from)|accepts no mail|no smtp service",
    r"not accepting network messages|find a mail exchanger",
)
NO_DOMAIN = _any(
    rf"\b{_HOST} {_ABSENT}",
    rf"\b(?:no such|unknown|non-?existent|unrouteable(?: mail)?|find any|illegal) {_HOST}",
    r"nxdomain|name or service not known|no mx (?:or a )?(?:record|found)|bad destination system",
)
MOVED = _any(rf"\b{_BOX} has moved", r"no longer (?:on (?:this )?server|here|works|employed)")
NO_USER = _any(
    rf"\b{_BOX}[ <>:\"']{{0,6}}(?:{_ABSENT}|(?:is )?invalid|no longer exists)",
    rf"\b{_BOX} (?:is )?not (?:known|valid|recogni[sz]ed)",
    r"not listed in (?:\S+ ){0,4}(?:directory|address book)|no account by that name",
    rf"\b(?:unknown|no such|invalid|non-?existent|not a valid|illegal|bad)(?: \w+){{0,2}} {_BOX}\b",
    r"address you entered could ?n[o']t be found|not a known user|user not local|no user (?:by|with|here)",
    r"no mailbox|tried to reach does not exist|(?:does not|doesn't) have an? (?:\S+ )?account",
    r"recip(?:ient)?notfound|nosuchuser|unrouteable address|not our customer|no such person",
    r"recipient address rejected:? (?:undeliverable address|unknown|invalid|not found|does not exist)",
    # Exchange Online's answer for an address that is not in the directory.
    r"5\.4\.1 [<>: ]*recipient address rejected: access denied",
    r"(?:destinataire|utilisateur|adresse) (?:invalide|inconnu|inexistant|introuvable)",
    r"(?:benutzer|empfänger) (?:ist )?(?:unbekannt|nicht gefunden)|unbekannter (?:benutzer|empfänger)",
    r"usu[aá]rio (?:desconocido|desconhecido|inexistente)|utente sconosciuto|onbekende gebruiker",
    r"宛先不明|ユーザー?(?:が|は)?(?:不明|存在しません)|ディレクトリには見つかりません",
    r"用户不存在|(?:пользователь|ящик) не найден",
)
# These can mean nothing else, so they count even beside a code about policy, or after the message.
PLAINLY_NO_USER = _any(
    r"no such (?:user|recipient|mail ?box)|unknown (?:user|recipient|mail ?box)|nosuchuser",
    rf"\b(?:user|recipient|mail ?box)(?: address)?(?: rejected)?[ <>:\"']{{0,6}}{_ABSENT}",
    r"user (?:does not|doesn't) have an? (?:\S+ )?account|tried to reach does not exist",
    r"(?:destinataire|utilisateur) (?:inconnu|inexistant)",
)

DISABLED = _any(
    r"disabled|suspended|deactivated|inactive|discontinued|locked|frozen",
    r"(?:account|mailbox) (?:has )?expired",
)
DENIED = _any(r"denied|not (?:allowed|permitted|authori[sz]ed)|prohibited|filter")
# These count only when neither a code nor another word says more.
LIKELY_NO_USER = _any(
    r"mailbox (?:is )?(?:unavailable|not available)|5\.1\.0 address rejected",
    r"(?:^|[\d>:]|\.\.\.) ?does not exist",
    r"recipient rejected|(?:user|account) (?:is )?(?:unavailable|not available)",
    r"check (?:if|that|whether) (?:the )?address is correct",
)
