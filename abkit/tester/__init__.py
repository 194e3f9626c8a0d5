"""The sensitivity tester, which counts the replies that a program could parse."""
