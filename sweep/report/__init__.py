"""Results as people and programs read them: records, files, tables and plots."""
