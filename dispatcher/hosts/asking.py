"""How the built-in turn asks its model for one step: held, sent, and tried again if need be."""

import json
import re
from contextlib import closing
from dataclasses import replace

import httpx2

from dispatcher.base.errors import Stop
from dispatcher.models.api import Conversation, Json, ModelApi, Step
from dispatcher.models.bounds import provider_of
from dispatcher.models.chat import ChatApi
from dispatcher.models.counting import count_tokens
from dispatcher.models.messages_api import MessagesApi
from dispatcher.models.responses_api import ResponsesApi
from dispatcher.models.transport import FAULTS, StatusError, Transport, pause_after, read_key
from dispatcher.run.call import ModelCall
from dispatcher.run.state import ChildState

# A reply that comes just after the deadline has a known cost; one that we hang up on has not.
GRACE_SEC = 5.0
_ABOUT_THINKING = re.compile("reasoning|thinking", re.IGNORECASE)

_Api = ChatApi | MessagesApi | ResponsesApi
_APIS: dict[str, type[_Api]] = {
    "chat": ChatApi,
    "anthropic": MessagesApi,
    "responses": ResponsesApi,
}
# The chat format has no counter. These providers count the same conversation in their own.
_COUNTS_CHAT = {"anthropic": "anthropic", "openai": "responses"}


class Asker:
    """One child's line to its backend, until `close`."""

    def __init__(self, child: ChildState) -> None:
        assert child.capability.backend  # Admission has seen to that.
        self._child, self._backend = child, child.capability.backend
        self._api = api = _APIS[child.tree.api](self._backend)
        self._key = read_key(child.tree.api_key_env, required=api.needs_key)
        self._tools, self._thinking = child.tools.schemas(), child.thinking
        self._transport = Transport(api.address, api.headers(self._key))
        self._sealed_tokens = self._output_tokens = 0
        self.cap = child.tree.ledger.limits.max_output_tokens
        """The output cap of the latest request."""

    def close(self) -> None:
        self._transport.close()

    def step(self) -> Step:
        """Give the model's next step in the child's conversation."""
        step = self._api.decode(self._reply())
        if step.native:
            self._sealed_tokens += max(self._output_tokens - len(json.dumps(step.native)), 0)
        return step

    def _reply(self) -> Json:
        """Give the reply to one step's request, trying again after faults that may pass."""
        attempts = retries = 0
        while True:
            attempts += 1
            try:
                return self._attempt(retry=attempts > 1)
            except FAULTS as error:
                if self._adapt(error):
                    continue
                self._child.checkpoint()
                pause = pause_after(error, retries)
                if pause is None or pause > self._child.seconds_left:
                    raise self._failure(error, attempts) from error
                retries += 1
                self._child.account.cancellation.wait(pause)

    def _attempt(self, *, retry: bool) -> Json:
        child, api = self._child, self._api
        most = child.tree.ledger.limits.max_output_tokens
        bound = replace(api.bound(self._body(api, most)), sealed_tokens=self._sealed_tokens)
        with ModelCall(
            child, bound, most, retry=retry, count=self._count, counts_early=True
        ) as call:
            self.cap = cap = call.max_output_tokens
            body, seconds = api.capped(self._body(api, cap), cap), max(child.seconds_left, 0)
            try:
                reply = self._transport.post(api.path, body, seconds + GRACE_SEC)
            except StatusError as error:
                call.settle(api.usage(error.body), failure=error)
                raise
            call.settle(receipt := api.usage(reply))
        self._output_tokens = (receipt.usage and receipt.usage.output_tokens) or cap
        return reply

    def _count(self) -> int | None:
        child, other = self._child, _COUNTS_CHAT.get(provider_of(self._backend) or "")
        api = _APIS[other](self._backend) if other and child.tree.api == "chat" else self._api
        body = self._body(api, child.tree.ledger.limits.max_output_tokens)
        with closing(Transport(api.address, api.headers(self._key))) as transport:
            return count_tokens(api, body, transport)

    def _body(self, api: ModelApi, cap: int) -> Json:
        child = self._child
        return api.encode(
            Conversation(child.model or "", child.messages, self._budget(cap)), self._tools
        )

    def _budget(self, cap: int) -> int | None:
        """Thinking is billed as output and counts toward the cap, so leave room for an answer."""
        if not (asked := self._thinking):
            return asked
        least, room = self._api.least_thinking, cap * 3 // 4
        budget = min(max(asked, least), room) if room >= least else 0
        if budget and self._api.thinking_caveat:
            self._child.adjust("thinking", asked, None, self._api.thinking_caveat)
        elif budget > asked:
            reason = f"This API takes no budget under {least:,} tokens."
            self._child.adjust("thinking", asked, budget, reason)
        elif budget < asked:
            reason = f"Thinking may take three quarters of the output cap of {cap:,} tokens."
            self._child.adjust("thinking", asked, budget, reason)
        return budget

    def _adapt(self, error: Exception) -> bool:
        """Change what a server's rejection complains of, and say whether anything changed."""
        if not isinstance(error, StatusError) or error.status not in (400, 422):
            return False
        if self._api.adapt(str(error)):
            return True
        if self._thinking is None or not _ABOUT_THINKING.search(str(error)):
            return False
        reason = "The backend rejected the setting, so its own default applied."
        self._child.adjust("thinking", self._thinking or False, None, reason)
        self._thinking = None
        return True

    def _failure(self, error: Exception, attempts: int) -> Stop:
        status = error.status if isinstance(error, StatusError) else None
        what = "timed out" if isinstance(error, httpx2.TimeoutException) else "gave no answer"
        what = f"answered {status}" if status else what
        reason = f"The backend {self._child.capability.backend} {what} (attempt {attempts})."
        if status == 401:
            reason += f" Check the key in {self._child.tree.api_key_env}."
        return Stop("model_error", reason, message=str(error)[:4096])
