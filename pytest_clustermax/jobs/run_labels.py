"""The labels by which a run knows its own Kubernetes objects."""

RUN_LABEL = "pytest-clustermax/run"
JOB_LABEL = "pytest-clustermax/job"


def job_selector(run_id: str, name: str) -> str:
    return f"{RUN_LABEL}={run_id},{JOB_LABEL}={name}"
