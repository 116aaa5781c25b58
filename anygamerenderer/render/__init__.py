"""From a request to a video: the plan, the recipe, and the pipeline that runs them on an engine."""
