# For .gitlab-ci.yml. The runner is a shell runner on a login node, has runjobs on its PATH,
# and keeps its builds where the compute nodes can see them.
test:
  tags: [cluster]
  timeout: 3h
  interruptible: true
  variables:
    FF_USE_NEW_BASH_EVAL_STRATEGY: "true"  # so that the runner sees the script's own exit code
  script:
    # With `exec`, the signal of a cancelled pipeline reaches runjobs, and not only the shell.
    - >
      exec runjobs build.yaml --name build --executor slurm --max-pend-time 1h
      --supersede "$CI_PROJECT_PATH/$CI_COMMIT_REF_NAME/$CI_JOB_NAME" --junit report.xml --html report.html
  after_script:
    - runjobs cancel  # what a killed runjobs has left
  retry:
    max: 1
    exit_codes: 3  # no job failed, but some have no verdict
  cache:
    key: runjobs-$CI_JOB_NAME_SLUG-$CI_COMMIT_REF_SLUG
    fallback_keys:
      - runjobs-$CI_JOB_NAME_SLUG-$CI_DEFAULT_BRANCH
    paths:
      - .runjobs/history/
    when: always  # history needs the red runs most
  artifacts:
    when: always
    paths:
      - report.html
      - .runjobs/*/journal.jsonl
      - .runjobs/*/jobs/
      - .runjobs/*/batches/
    exclude:
      - .runjobs/*/jobs/*/*.env  # the values of `pass_env`, for jobs that have not started
    reports:
      junit: report.xml
