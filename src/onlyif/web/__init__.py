"""The HTTP API, the widget and the console. docs/http.md and docs/console.md describe them."""
