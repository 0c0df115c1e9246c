/* Spells a Java method as the JVM does in its map for perf, so that profiles of both kinds match.
 */
#pragma once

/*
 * From "java/lang/String", "indexOf" and "(I)I" comes "int java.lang.String.indexOf(int)". NULL if
 * the signature is malformed. The caller frees it.
 */
char *java_method_name(const char *holder, const char *method, const char *signature);
