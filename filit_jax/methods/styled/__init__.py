"""Our own recipe, for the styled generator. docs/method.md explains it."""
