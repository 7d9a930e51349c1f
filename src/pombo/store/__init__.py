"""The database: each query once, in SQL that SQLite and PostgreSQL both accept."""

from pombo.store.driver import Clock, Store, StoreError, Transaction, Unavailable

__all__ = ["Clock", "Store", "StoreError", "Transaction", "Unavailable"]
