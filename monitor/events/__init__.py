"""The event types, and how raw records become them."""
