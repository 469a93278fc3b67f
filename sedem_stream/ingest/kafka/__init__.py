"""A Kafka topic as a stream to learn or to answer. Nothing else imports confluent-kafka.

`job` is the loop that follows a topic through every failure, and `learning` and `predicting` are
its two uses. It fetches through `partitions`, as a `membership` of a consumer group, and
`message_reader` reads what it fetches as a file's rows are read.
"""
