"""The queries behind `pombo db`, which work on the database as a whole."""
