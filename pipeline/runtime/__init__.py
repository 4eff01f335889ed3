"""Dependencies and helpers of a pipeline step."""
