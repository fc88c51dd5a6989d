"""What a host's name says about where it is."""

from ipaddress import IPv4Address, IPv6Address, ip_address


def as_address(name: str) -> IPv4Address | IPv6Address | None:
    """The IP address that a name without a port is, if it is one."""
    try:
        return ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    """Whether a host name or address, without a port, can only mean this machine."""
    address = as_address(name)
    return address.is_loopback if address else name.lower() == "localhost"
