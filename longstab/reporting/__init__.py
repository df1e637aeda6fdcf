"""What a result found, as data, and the summaries, methods paragraph, tables and checklist that render it."""
