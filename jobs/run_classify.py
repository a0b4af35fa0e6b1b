"""spark-submit --master URL jobs/run_classify.py MODEL --input PATH --output DIR [OPTIONS]"""

from wordkiln.cli import run_job

if __name__ == "__main__":
    run_job("classify")
