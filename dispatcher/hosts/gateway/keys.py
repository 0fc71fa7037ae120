"""Gives the program stand-ins for its keys, and puts the real ones back on the way out."""

import secrets
from collections.abc import Mapping

from dispatcher.hosts.gateway.upstreams import PROVIDERS


class WithheldKeys:
    """With an empty `env`, nothing is withheld."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.stand_ins: dict[str, str] = {}
        """The variables to set for the program."""
        self._real: dict[str, dict[str, str]] = {name: {} for name in PROVIDERS}
        for name, provider in PROVIDERS.items():
            for variable in filter(env.get, provider.keys):
                stand_in = self.stand_ins[variable] = f"shp-trace-{secrets.token_hex(16)}"
                self._real[name][stand_in] = env[variable].strip()

    def restored(self, provider: str, text: str) -> str:
        """Put back a provider's own keys, so that no key can be sent to another's upstream."""
        for stand_in, key in self._real[provider].items():
            text = text.replace(stand_in, key)
        return text
