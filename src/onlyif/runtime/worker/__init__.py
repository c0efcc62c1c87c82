"""The worker's side: the workflow, its activities, and the plugin that registers them."""
