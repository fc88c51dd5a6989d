"""Push configs, as a task keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .values import JSONObject


@dataclass(frozen=True, slots=True)
class Delivery:
    """How far a webhook has been served."""

    seq: int = 0  # the last event that is dealt with
    failures: int = 0
    not_before: float = 0  # the end of the holder's lease, or of the pause after a failure
    holder: str | None = None


@dataclass(frozen=True, slots=True)
class Webhook:
    """A push config: where to post a task's events, and with what credentials.

    Args:
        url: Where to post.
        id: What identifies it in its task. If it is empty, the agent chooses one.
        token: Sent in `X-A2A-Notification-Token`.
        schemes, credentials: Sent in `Authorization`, such as `["Bearer"]` and a secret.
        dialect, delivery, unknown: Internal: the version to post in, how far delivery has come,
            and what a later release has stored.
    """

    url: str
    id: str = ""
    token: str | None = field(default=None, repr=False)
    schemes: Sequence[str] = ()
    credentials: str | None = field(default=None, repr=False)
    dialect: str = field(default="1.0", compare=False)
    delivery: Delivery = field(default=Delivery(), repr=False)
    unknown: JSONObject | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        texts = (self.url, self.id, self.token, self.credentials, *self.schemes)
        return 500 + sum(len(text or "") for text in texts)
