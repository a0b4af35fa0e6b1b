"""spark-submit --master URL jobs/run_clean.py --input PATH --output DIR [OPTIONS]"""

from wordkiln.cli import run_job

if __name__ == "__main__":
    run_job("clean")
