"""spark-submit --master URL jobs/run_text_pairs.py [CONFIG.toml] [OPTIONS]"""

from wordkiln.cli import run_job

if __name__ == "__main__":
    run_job("text_pairs")
