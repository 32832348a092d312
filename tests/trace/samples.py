"""A small invented file in each format, and the means to read text as a file."""

import io
import json

import openpyxl

from simcluster.core.settings import TraceOptions
from simcluster.trace.read import load_trace

HEADER = "job_id,user,submit_time,duration,num_gpu\n"
PAI_TASKS = (
    "j1,ps,1.0,Terminated,110.0,900.0,600.0,30.0,,\n"
    "j1,worker,4.0,Terminated,120.0,890.0,400.0,10.5,50.0,T4\n"
    "j2,worker,1.0,Failed,2100.0,2900.0,100.0,2.0,100.0,V100\n"
    "j3,worker,1.0,Running,3100.0,,100.0,2.0,100.0,V100\n"
)


def _attempt(start, end, *gpus):
    detail = [{"ip": "m1", "gpus": [f"gpu{n}" for n in range(count)]} for count in gpus]
    return {"start_time": start, "end_time": end, "detail": detail}


def _philly(name, *attempts):
    job = {"status": "Pass", "vc": "v", "jobid": name, "user": "007"}
    return {**job, "submitted_time": "2017-10-20 01:00:00", "attempts": list(attempts)}


def _tres(gpus):
    listed = (("cpu", None, 8), ("mem", None, 16384), ("energy", None, None), ("gres", "gpu", gpus))
    return [{"type": kind, "name": name, "count": count} for kind, name, count in listed]


def slurm_job(job_id, start=1705744860, limit=60, state="COMPLETED", **more):
    """A job of sacct --json that was submitted on 2024-01-20 at 10:00 UTC, and ran for an hour."""
    time = {"submission": 1705744800, "eligible": 1705744800, "start": start, "end": 1705748460}
    return {
        "job_id": job_id,
        "user": "ann",
        "state": {"current": state},
        "time": {**time, "elapsed": 3600, "limit": limit},
        "tres": {"allocated": _tres(2), "requested": _tres(2)},
        **more,
    }


def pbs_line(kind, job, **changes):
    """A record of a job that was created on 2024-01-20 at 10:00 UTC, and ran for an hour."""
    pairs = {"user": "ann", "jobname": '"a b"', "queue": "ml", "ctime": 1705744800}
    pairs |= {"etime": 1705744800, "start": 1705744860, "ngpus": 2, "end": 1705748460}
    pairs |= {"Exit_status": 0, "resources_used.walltime": "01:00:00", **changes}
    asked = ("ngpus", "ncpus", "mem", "nodes", "nodect", "select", "walltime")
    text = " ".join(
        f"{'Resource_List.' * (name in asked)}{name}={value}"
        for name, value in pairs.items()
        if value is not None
    )
    return f"01/20/2024 11:01:00;{kind};{job};{text}\n"


def workbook(**sheets):
    """The bytes of an .xlsx file, from each sheet's rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


SACCT_JSON = json.dumps({"jobs": [slurm_job(7), slurm_job(8, start=None)], "errors": []}, indent=1)
SAMPLES = {
    "pbs": "01/20/2024 10:00:00;Q;1.head;queue=ml\n"
    + pbs_line("R", "1.head", end=1705745000, **{"resources_used.walltime": "00:02:20"})
    + pbs_line("E", "1.head", start=1705745100, end=1705748700, mem="16gb", walltime="02:00:00")
    + pbs_line("E", "2.head", ngpus=None, select="2:ncpus=4:ngpus=4", exec_host="a/0*4+b/0*4"),
    "canonical": HEADER + "a,ann,0,100,1\nb,bob,10.5,3600,0.5\nc,ann,20,0,8\n",
    "tiresias": "job_id,num_gpu,submit_time,iterations,model_name,duration,interval\r\n"
    "0,2,0,500,alexnet,90,15\r\n1,4,15,100,resnet,70,0\r\n",
    "pai": "job_id,user,num_gpu,num_cpu,num_pod,duration,job_name,submit_time,group,gpu_type,"
    "wait_time,user_dur,group_dur,group_gpu_dur\n"
    "1,0012,2.0,24,4,300,x,5,g,T4,7,250.5,280,290\n2,1e5,0.25,6,1,60,y,9,g,MISC,0,80,70,65\n",
    "pai-raw": "j1,i1,u1,Terminated,100.0,900.0\nj2,i2,u2,Failed,2000.0,2900.0\n"
    "j3,i3,u1,Running,3000.0,\nj4,i4,u1,Waiting,3500.0,\nj5,i5,u1,Failed,3600.0,3601.0\n",
    "helios": "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,"
    "duration,queue\n"
    "1,ua,v1,16,64,2,FAILED,2020-05-20 23:59:00,2020-05-21 00:00:00,2020-05-21 00:02:00,120,60\n"
    "2,ub,v2,0,4,1,COMPLETED,2020-05-21 00:00:30,2020-05-21 00:00:30,2020-05-21 01:00:30,3600,0\n",
    "acme": "job_id,user,node_num,gpu_num,cpu_num,mem_per_pod_GB,shared_mem_per_pod,type,state,"
    "submit_time,start_time,end_time,fail_time,stop_time,duration,queue,gpu_time\n"
    "dx,u1,2,16,200,500,10.0,Eval,FAILED,2023-06-20 10:00:00+00:00,2023-06-20 10:00:30+00:00,"
    "2023-06-20 10:00:50+00:00,,,50,30.0,800.0\n"
    "dy,u1,1,8,100,500,10.0,Eval,CANCELLED,2023-06-20 11:00:00+00:00,,"
    "2023-06-20 11:00:09+00:00,,,9,,72.0\n",
    "openb": "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,"
    "deletion_time,scheduled_time\n"
    "p0,2500,3072,1,300,T4|A10,BE,Running,10,500,40\n"
    "p1,8000,1024,2,1000,,LS,Failed,20,120,20\np2,1000,512,0,0,,BE,Pending,30,90,\n",
    "spot": "job_name,organization,gpu_model,cpu_request,gpu_request,worker_num,submit_time,"
    "duration,job_type\n11,05,A10,6,0.5,4,0,900,HP\n12,7,H800,10,8,1,30,60,Spot\n",
    "swf": "; Version: 2.2\n; MaxProcs: 64\n"
    "  1   0  5 100  4 -1 -1  8 600 -1 1  3 1 -1 1 -1 -1 -1\n"
    "  2  10 -1   0 16 -1 -1 16  -1 -1 5 -1 1 -1 1 -1 -1 -1\n"
    "; a note between rows\n"
    "  3  20  5  -1  4 -1 -1  4 600 -1 0  3 1 -1 1 -1 -1 -1\n"
    "  4  30  5  10 -1 -1 -1 -1 600 -1 0  3 1 -1 1 -1 -1 -1\n"
    "  1   0  5  60  4 -1 -1  8 600 -1 2  3 1 -1 1 -1 -1 -1\n",
    "philly": json.dumps(
        [
            _philly(
                "a",
                _attempt("2017-10-20 01:00:20", "2017-10-20 01:01:00", 2, 4),
                _attempt("2017-10-20 01:05:00", "2017-10-20 01:10:20", 8),
            ),
            _philly("b"),
            _philly("c", _attempt(None, "2017-10-20 01:01:00", 1)),
            _philly("d", _attempt("2017-10-20 01:00:20", "None", 1)),
        ],
        indent=1,
    ),
    "sacct": "JobID|JobName|User|Partition|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n"
    "7|train|ann|p|COMPLETED|2024-01-20T10:00:00|2024-01-20T10:01:00|2024-01-20T11:01:00|"
    "01:00:00|1-00:00:00|cpu=8,gres/gpu=2,mem=16G,node=1\n"
    "7.batch|batch|||COMPLETED|2024-01-20T10:01:00|2024-01-20T10:01:00|2024-01-20T11:01:00|"
    "01:00:00||cpu=8,gres/gpu=2,mem=16G,node=1\n"
    "8|test|bob|p|FAILED|2024-01-20T10:05:00|2024-01-20T10:05:00|2024-01-20T10:05:30|"
    "00:00:30|UNLIMITED|cpu=1,mem=512M,node=1\n",
}


def load(folder, content, name="jobs.csv", **options):
    """Save text or bytes as a file, and read it as a trace."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_trace(path, TraceOptions.of(options))


def load_sample(folder, format, content=None, /, **options):
    """Read a format's sample, or other content in its place."""
    (folder / "pai_task_table.csv").write_text(PAI_TASKS)
    content = SAMPLES[format] if content is None else content
    return load(folder, content, "pai_job_table.csv" if format == "pai-raw" else "t.csv", **options)


def rows(trace, *columns):
    """Some columns as a list of rows, with None for NaN."""
    frame = trace.frame[list(columns)].astype(object)
    return [tuple(row) for row in frame.where(frame.notna(), None).to_numpy()]
