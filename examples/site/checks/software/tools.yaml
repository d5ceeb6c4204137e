jobs:
  installed:
    description: The programs that users count on are on the PATH
    matrix: {program: [awk, tar]}
    run: command -v "$program"
