# The gate for merge requests. It belongs in .gitlab-ci.yml. Set the CI/CD variable FARM_SOURCE to
# what pip should install: git+URL of farm's repository, with @ and a commit.
farm-check:
  tags: [phones] # a shell runner on the machine that the phones are attached to
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  resource_group: phones
  interruptible: true
  timeout: 90 minutes
  variables:
    GIT_DEPTH: "0"
  script:
    - scratch=$(mktemp -d)
    - trap 'rm -rf "$scratch"' EXIT
    - python3 -m venv "$scratch/venv"
    - '"$scratch/venv/bin/pip" install --quiet "$FARM_SOURCE"'
    # A merged-results pipeline names the target's commit; a plain one, where the branch left it.
    - git worktree prune
    - git worktree add --detach "$scratch/base" "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - >-
      "$scratch/venv/bin/farm" check "$scratch/base/farm.toml" farm.toml
      --out farm-report --markdown farm-report/comment.md --junit farm-report/junit.xml
  artifacts:
    when: always
    expose_as: farm report
    paths: [farm-report/]
    reports:
      junit: farm-report/junit.xml
