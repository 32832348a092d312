"""Users' code, as it was written against the release."""

from collections import Counter

import simcluster as sc


def smallest_area(job, view):
    return job.num_gpu * view.predict(job, "mean")


def ageing(job, view):
    return job.num_gpu - (view.now - job.submit_time) / 20 + len(view.running) * job.priority


@sc.policy(scope="job", oracle=True)
def longest_first(job, view):
    return -job.duration


@sc.policy(scope="user")
class LeastUsed:
    def __init__(self):
        self.used = Counter()

    def key(self, job, view):
        return self.used[job.user]

    def on_submit(self, job):
        self.used[job.user] += 1

    def on_start(self, job):
        self.used[job.user] += 7

    def on_end(self, job, runtime):
        self.used[job.user] += job.num_gpu * runtime


@sc.policy(scope="job")
def third_of_request(job, view):
    return job.requested_time and job.requested_time / 3


class LastRuntime:
    last = None

    def predict(self, job, view):
        return self.last

    def on_end(self, job, runtime):
        self.last = runtime


def patient(waiting, start, view):
    for job in waiting:
        if not start(job) and view.now - job.submit_time > 15:
            return


def first_fit(bundles, nodes):
    chosen = []
    for bundle in bundles:
        for node in nodes:
            already = [other for other, at in zip(bundles, chosen, strict=False) if at is node]
            if node.fits(*already, bundle):
                chosen.append(node)
                break
        else:
            return None
    return chosen


def forwards_first(step):
    order = [f"{kind}0.{number}" for kind in "FD" for number in range(step.microbatches)]
    return [order] * step.stages
