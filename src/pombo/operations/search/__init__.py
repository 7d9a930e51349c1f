"""Finding events from what someone knows of them, telling their stories, and exporting them."""

from pombo.operations.search.export import Export, ExportQuery, export_events
from pombo.operations.search.finding import EventQuery, FindQuery, find_events, search_events
from pombo.operations.search.story import count_outcomes, get_story
from pombo.operations.search.viewer import Viewer

__all__ = [
    "EventQuery",
    "Export",
    "ExportQuery",
    "FindQuery",
    "Viewer",
    "count_outcomes",
    "export_events",
    "find_events",
    "get_story",
    "search_events",
]
