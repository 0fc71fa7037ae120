"""Which network addresses a fetch may connect to."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from dispatcher.tools.tool import ToolError
from shp_trace.core.access import Denied

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Clouds serve metadata from these, and `is_global` counts them as public in some or all versions.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(text: str) -> bool:
    """Say whether an address is on the open internet, seeing through IPv4 wrapped in IPv6."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if wrapped := address.ipv4_mapped or address.sixtofour:
            return is_public(str(wrapped))
        return address in _GLOBAL_UNICAST and address.is_global
    private = address.is_multicast or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not private


def checked_addresses(host: str, *, private_network: bool) -> list[str]:
    """Look a host up, once. Connect to what this gives: a second look-up could differ."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise ToolError(f"The host {host} cannot be found: {error}") from error
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not private_network and not all(map(is_public, addresses)):
        reason = f"{host} is a private address, which needs the grant reach:private_network."
        raise Denied(reason, "private_address")
    return addresses
