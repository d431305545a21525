"""What rulefeed refuses. A message names the cause and the remedy, and never a student."""

from collections.abc import Mapping


class RulefeedError(ValueError):
    """Anything that the user can mend. The command line prints its message and exits with 2."""


class SettingsError(RulefeedError):
    """A setting is out of range, unknown, or one that the stored records cannot honour."""


class InputError(RulefeedError):
    """A file, frame or event cannot be used."""


class RefusedEvents(InputError):
    """Events that are well formed, but that the records cannot take. The rest of the batch can be retried."""

    def __init__(self, reasons: Mapping[int, str]) -> None:
        self.reasons = dict(sorted(reasons.items()))
        """By position in the batch. None of them quotes an event."""
        self.positions = list(self.reasons)
        self.reason = self.reasons[self.positions[0]]
        others = f" ({len(reasons):,} of the events are refused.)" if len(reasons) > 1 else ""
        super().__init__(f"Event {self.positions[0] + 1}: {self.reason}.{others}")

    def __reduce__(self) -> tuple[type["RefusedEvents"], tuple[dict[int, str]]]:
        return RefusedEvents, (self.reasons,)


class LimitError(RulefeedError):
    """The input or the answer would pass a stated limit."""


class StateError(RulefeedError):
    """A state cannot be opened, read or written."""


class BrokerError(RulefeedError):
    """Kafka cannot be reached, or failed in a way that a new connection may mend."""


class TopicError(RulefeedError):
    """A topic is missing, forbidden, or not as it was left."""


class DeliveryError(RulefeedError):
    """A webhook's receiver, or a service that was to be notified, did not take a message."""
