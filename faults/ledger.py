"""What the publishers were told and what the receiver saw, kept apart from Pombo's own records."""

from collections import Counter, defaultdict

from faults import workload


class Ledger:
    def __init__(self):
        self.next_number = 0
        self.acknowledged = {}  # Number -> the paths it must reach.
        self.event_ids = {}  # Number -> the first id it was seen under.
        self.rolled_back = set()
        self.outbox_commits = 0
        self.refusals = 0  # Publishes answered 503.

        self.received = defaultdict(Counter)  # Path -> number -> times it was answered 200.
        self.newest = defaultdict(lambda: -1)  # Path -> the highest number it has answered 200.
        self.requests = Counter()  # By account.
        self.late = 0  # Requests that came after their lease.

        # This and `wrongs` map the description of a problem to how often it happened.
        self.limits_passed = Counter()
        self.wrongs = Counter()

    def take_numbers(self, count):
        self.next_number += count
        return range(self.next_number - count, self.next_number)

    def acknowledge(self, number, account, event_type, event_id=None):
        self.acknowledged[number] = workload.paths(account, event_type)
        if event_id:
            self.identify(number, event_id)

    def identify(self, number, event_id):
        if self.event_ids.setdefault(number, event_id) != event_id:
            self.wrongs["one event published under two ids"] += 1

    def receive(self, path, number):
        self.received[path][number] += 1
        self.newest[path] = max(self.newest[path], number)
