"""OpenAI's embeddings, which frameworks use beside chat. Only their input is billed."""

from collections.abc import Iterable
from dataclasses import replace

from dispatcher.budget.calls import Bound, Receipt
from dispatcher.models.api import Json
from dispatcher.models.chat import ChatApi


class EmbeddingsWire(ChatApi):
    """A `Wire` with no output to cap. Errors and usage are worded as in chat."""

    path = "/embeddings"

    def bound(self, body: Json) -> Bound:
        return replace(super().bound(body), output_tokens=1)

    def capped(self, body: Json, output_tokens: int) -> Json:
        return body

    def usage(self, reply: Json | Iterable[Json]) -> Receipt:
        receipt = super().usage(reply)
        if receipt.usage:
            receipt.usage.output_tokens = 0
        return receipt
