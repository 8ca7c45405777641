"""Each API is two pure translations: its body to a neutral request, and events to its wire."""
