"""`python -m markpaint.editors`: the bridge process, which a plug-in starts for each request."""

from markpaint.editors import jobs, planning, posting, status
from markpaint.editors.bridge import serve_request

if __name__ == "__main__":
    serve_request(
        {
            "protect": jobs.protect_document,
            "verify": jobs.verify_document,
            "export": posting.export_document,
            "save": posting.save_file,
            "estimate": planning.estimate_duration,
            "position": planning.suggest_position,
            "describe": status.describe_installation,
            "status": status.get_status,
            "fetch": status.fetch_model,
            "add": status.add_model,
        }
    )
