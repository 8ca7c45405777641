"""Alembic's folder. Each module in `versions` takes the schema one revision further."""
