"""spark-submit --master URL jobs/run_cleaning.py [CONFIG.toml] [OPTIONS]"""

from wordkiln.cli import run_job

if __name__ == "__main__":
    run_job("cleaning")
