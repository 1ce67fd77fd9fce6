"""A package per task: protocols, loading, filters, findings and official files."""
