# Log to MLFLOW_TRACKING_URI, or else to outputs/mlflow.db.
name: mlflow
