"""spark-submit --master URL jobs/run_recommend.py VECTORS --output DIR [--input PATH]"""

from wordkiln.cli import run_job

if __name__ == "__main__":
    run_job("recommend-all")
