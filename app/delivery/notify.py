"""Messages to mail, Teams, Slack and the other services that Apprise knows."""

from collections.abc import Iterable

from rulefeed.engine.errors import DeliveryError, SettingsError
from rulefeed.extras import require


class Notifier:
    """Checks its URLs when it is made. They hold passwords and tokens, so no message repeats one."""

    def __init__(self, urls: str | Iterable[str]) -> None:
        require("notify")
        from apprise import Apprise

        self._services = []
        for number, url in enumerate([urls] if isinstance(urls, str) else urls, 1):
            if not (service := Apprise.instantiate(url)):
                raise SettingsError(f"`notify` number {number} is not a URL that Apprise knows, such as mailtos://.")
            self._services.append(service)

    def send(self, title: str, text: str, html: str) -> None:
        """Each service gets the form that it shows best. One that fails does not keep the others from theirs."""
        from apprise import Apprise, NotifyFormat

        failed = []
        for service in self._services:
            is_html = service.resolve_format() == NotifyFormat.HTML
            body, form = (html, NotifyFormat.HTML) if is_html else (text, NotifyFormat.TEXT)
            if not Apprise(service).notify(body, title, body_format=form):
                failed.append(str(service.service_name))
        if failed:
            raise DeliveryError(f"The digest did not reach {', '.join(failed)}. Try its URL with `apprise -vv`.")
