"""From a `Request` to a `Response`, under any host. It knows no protocol."""
