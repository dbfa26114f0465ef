"""What plugins and hosts agree on: batches, views, hooks, and the pipeline that calls them."""
