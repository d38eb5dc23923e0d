"""Build the web app around the features' pages and API routes."""

from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from apiflask import APIFlask
from flask import Response, request
from werkzeug.middleware.proxy_fix import ProxyFix

from digestlab import formats
from digestlab.database import close_session
from digestlab.database.transactions import one_transaction
from digestlab.features import load_parts
from digestlab.settings import Settings
from digestlab.settings.keys import secret_keys
from digestlab.web.access import API_PREFIX, READING_METHODS, guard_routes
from digestlab.web.failures import handle_failures
from digestlab.web.paging import page_url
from digestlab.web.reference import describe_api
from digestlab.web.requests import screen_requests, without_client_port

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class WebApp(APIFlask):
    def dispatch_request(self, *arguments: Any) -> Any:
        """A form that comes back refused keeps nothing, and a commit that fails is no success."""
        if request.method in READING_METHODS:
            return super().dispatch_request(*arguments)
        with one_transaction():
            response = self.make_response(super().dispatch_request(*arguments))
            if response.status_code >= 400:
                close_session()
        return response


def build_web_app(settings: Settings) -> APIFlask:
    app = WebApp(
        "digestlab.web",
        title="Digestlab",
        version=version("digestlab"),
        spec_path=f"{API_PREFIX}/openapi.json",
        docs_path=None,
        json_errors=False,
    )
    signing_key, *retired_keys = secret_keys(settings)
    app.config.update(
        SECRET_KEY=signing_key,
        SECRET_KEY_FALLBACKS=retired_keys,
        SESSION_COOKIE_NAME="digestlab",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=settings.base_url.startswith("https://"),
        MAX_CONTENT_LENGTH=settings.server.max_request_megabytes * 2**20,
    )
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update({function.__name__: function for function in formats.FILTERS})
    app.jinja_env.filters["unquote"] = unquote
    app.jinja_env.globals.update(page_url=page_url)
    guard_routes(app)
    screen_requests(app)
    handle_failures(app)
    describe_api(app)
    app.after_request(_add_security_headers)
    for module in load_parts("pages"):
        app.register_blueprint(module.pages)
    for module in load_parts("api"):
        app.register_blueprint(module.api, url_prefix=API_PREFIX)
    if proxies := settings.server.trusted_proxies:
        app.wsgi_app = ProxyFix(without_client_port(app.wsgi_app), *[proxies] * 5)  # type: ignore[method-assign]
    return app


def _add_security_headers(response: Response) -> Response:
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
