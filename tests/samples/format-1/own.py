def grade(reply, case):
    return len(reply) < 12
